"""What a kit holds besides Wardgate: its launchers' entry point, and the `wardgate-kit` tool."""
