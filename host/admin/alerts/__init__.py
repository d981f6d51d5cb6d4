"""Owner alerts: `checks` finds what fails on a host, `news` decides what an owner hears, `announcer` tells them."""
