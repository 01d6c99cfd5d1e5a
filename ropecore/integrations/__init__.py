"""Optional bridges to the programs that host models. Import the one that you need."""
