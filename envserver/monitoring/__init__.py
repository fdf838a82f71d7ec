"""What people see of a running pool: figures, pictures and the dashboard."""
