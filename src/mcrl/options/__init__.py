"""Every option's type, default, check, help and spelling, each written once."""
