# The roles depend on your config, so they are printed and not kept here:
#   poolwright permissions apply-rbac --service-account poolwright/poolwright | kubectl apply -f -
apiVersion: v1
kind: Namespace
metadata:
  name: poolwright
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: poolwright
  namespace: poolwright
  annotations:
    # A role with `poolwright permissions apply-policy`. With EKS Pod Identity, leave this out.
    eks.amazonaws.com/role-arn: arn:aws:iam::123456789012:role/poolwright-apply
