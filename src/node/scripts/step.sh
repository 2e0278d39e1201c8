#!/bin/bash
# Runs one of steps.py's steps. RHEL 8 may have no python3 but the one that cloud-init runs on.
exec "$(command -v python3 || echo /usr/libexec/platform-python)" -BEs /var/lib/rke2-azure/steps.py "$@"
