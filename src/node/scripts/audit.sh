#!/bin/bash
# Runs the audit log's uploader. RHEL 8 may have no python3 but the one that cloud-init runs on.
exec "$(command -v python3 || echo /usr/libexec/platform-python)" -BEs /var/lib/rke2-azure/audit.py
