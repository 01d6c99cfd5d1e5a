"""Optional bridges to the programs that host models. Import the one that you need."""

from ropecore_hosts import old_pickles

old_pickles.install()
