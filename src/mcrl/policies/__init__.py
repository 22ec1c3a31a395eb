"""Every form of policy, behind one class."""
