{{- /* A release that is kept in ctrlmesh-system itself needs the namespace to be there already. */}}
{{- if ne .Release.Namespace "ctrlmesh-system" }}
apiVersion: v1
kind: Namespace
metadata:
  name: ctrlmesh-system
  labels:
    {{- include "ctrlmesh.labels" . | nindent 4 }}
    pod-security.kubernetes.io/enforce: restricted
{{- end }}
