"""Reading a table of patients: its preview, its columns and the data check. It serves every screen that takes one."""
