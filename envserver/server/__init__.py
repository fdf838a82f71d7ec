"""The broker and its workers."""
