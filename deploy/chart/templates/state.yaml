{{- /* The manager fills these in. They are listed, empty, so that they are removed with the rest. */}}
apiVersion: v1
kind: Secret
{{ include "ctrlmesh.managerMetadata" . }}
---
apiVersion: v1
kind: ConfigMap
{{ include "ctrlmesh.managerMetadata" . }}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
{{ include "ctrlmesh.managerMetadata" . }}
