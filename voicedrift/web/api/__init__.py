"""The HTTP API: a router for each subject, behind `access`, failing through `failures`."""
