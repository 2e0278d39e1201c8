# Each other file here is the example on one reference page; `make docs` copies them in. They apply together.

variable "resource_group_name" { type = string }
variable "subnet_id" { type = string }
