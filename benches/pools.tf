# The pools of speed.py, for OpenTofu.

terraform {
  required_providers {
    aws = { source = "registry.terraform.io/hashicorp/aws", version = "6.46.0" }
  }
}

provider "aws" {
  region                  = "us-west-2"
  skip_metadata_api_check = true
  # It saves OpenTofu a call: the account's id comes with the check of the credentials.
  skip_requesting_account_id = true
}

variable "pools" {
  type = number
}

locals {
  pools = { for n in range(var.pools) : "p${n}" => { cluster = "bench", pool = "p${n}", owner = "default" } }
}

resource "aws_iam_role" "pool" {
  for_each = local.pools
  name     = "bench-us-west-2-${each.key}"
  tags     = each.value
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }]
  })
  # Deprecated, but a resource for each attachment would cost OpenTofu three more reads a pool.
  managed_policy_arns = [
    for name in ["AmazonEKSWorkerNodePolicy", "AmazonEC2ContainerRegistryPullOnly", "AmazonEKS_CNI_Policy"] :
    "arn:aws:iam::aws:policy/${name}"
  ]
}

resource "aws_iam_role_policy" "pool" {
  for_each = local.pools
  name     = "pool"
  role     = aws_iam_role.pool[each.key].name
  policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "s3:GetObject", Resource = "arn:aws:s3:::${each.key}/*" }]
  })
}

resource "aws_iam_instance_profile" "pool" {
  for_each = local.pools
  name     = aws_iam_role.pool[each.key].name
  role     = aws_iam_role.pool[each.key].name
  tags     = each.value
}

resource "aws_launch_template" "pool" {
  for_each               = local.pools
  name                   = "bench-${each.key}"
  image_id               = "ami-0123456789abcdef0"
  instance_type          = "m6i.large"
  vpc_security_group_ids = ["sg-0c105732"]
  user_data              = base64encode("#!/bin/sh\n# ${each.key}\n")

  iam_instance_profile {
    arn = aws_iam_instance_profile.pool[each.key].arn
  }
  metadata_options {
    http_tokens = "required"
  }
  block_device_mappings {
    device_name = "/dev/xvda"
    ebs {
      volume_type = "gp3"
      volume_size = 80
      encrypted   = true
    }
  }
}

resource "aws_autoscaling_group" "pool" {
  for_each            = local.pools
  name                = "bench-${each.key}"
  min_size            = 0
  max_size            = 10
  vpc_zone_identifier = ["subnet-0000000a", "subnet-0000000b"]
  suspended_processes = ["AZRebalance"]
  # poolwright does not wait for a new group's capacity either.
  wait_for_capacity_timeout = "0"

  launch_template {
    id      = aws_launch_template.pool[each.key].id
    version = aws_launch_template.pool[each.key].latest_version
  }
  warm_pool {
    pool_state                  = "Stopped"
    min_size                    = 0
    max_group_prepared_capacity = 0
  }
  dynamic "tag" {
    for_each = each.value
    content {
      key                 = tag.key
      value               = tag.value
      propagate_at_launch = true
    }
  }
}
