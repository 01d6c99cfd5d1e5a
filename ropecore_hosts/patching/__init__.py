"""What the hosts share. This module and `releases` import nothing heavy."""
