//! Azure's clouds, logins and Resource Manager protocol.
