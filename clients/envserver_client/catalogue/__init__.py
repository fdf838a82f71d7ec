"""What is known of each game without an emulator."""
