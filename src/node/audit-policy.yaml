# The policy of `audit_log = {}`. For each request, the first rule that matches counts.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
omitManagedFields: true
rules:
  # Who touched a credential, whoever it was, and never what it holds.
  - level: Metadata
    resources:
      - group: ""
        resources: [secrets, serviceaccounts/token]
  # Probes, heartbeats and the control plane's own reading, which would be nearly all of the log.
  - level: None
    nonResourceURLs: ["/healthz*", "/livez*", "/readyz*", /version]
  - level: None
    users: &control-plane
      - system:apiserver
      - system:kube-controller-manager
      - system:kube-scheduler
      - system:kube-proxy
      - system:rke2-controller
    verbs: [get, list, watch]
  - level: None
    userGroups: [system:nodes]
    verbs: [get, list, watch]
  - level: None
    users: *control-plane
    verbs: [update, patch]
    resources: &heartbeats
      - group: coordination.k8s.io
        resources: [leases]
  - level: None
    userGroups: [system:nodes, system:serviceaccounts]
    verbs: [get, update, patch]
    resources: *heartbeats
  # Each change of who may do what, in full.
  - level: Request
    verbs: [create, update, patch, delete, deletecollection]
    resources:
      - group: rbac.authorization.k8s.io
      - group: admissionregistration.k8s.io
      - group: networking.k8s.io
        resources: [networkpolicies]
  # Pods, ConfigMaps and charts often hold passwords too, so no other body is logged.
  - level: Metadata
