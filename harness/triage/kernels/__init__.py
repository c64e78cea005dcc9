"""From a finding to kernel.cl: the least kernel that still shows the driver's fault."""
