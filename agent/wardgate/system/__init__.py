"""Files, folders, keys on paper and failures: what the app needs of the computer that it runs on."""
