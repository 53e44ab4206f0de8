# All that the daemon may do, and only in the sandboxes' namespace.
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch, create, delete]
# An exec is a GET over WebSocket, and a POST over SPDY.
- apiGroups: [""]
  resources: [pods/exec]
  verbs: [get, create]
- apiGroups: [""]
  resources: [persistentvolumeclaims]
  verbs: [list, create, delete]
- apiGroups: [networking.k8s.io]
  resources: [networkpolicies]
  verbs: [list, watch, create, patch, delete]
# They say why a pod stays pending.
- apiGroups: [""]
  resources: [events]
  verbs: [watch]
# In a Role, this reaches the Role's own namespace alone.
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get]
