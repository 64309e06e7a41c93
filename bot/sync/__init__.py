"""One whole run: bump, test, repair, bisect or retreat, publish."""
