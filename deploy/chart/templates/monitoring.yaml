{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: ctrlmesh-manager
  namespace: ctrlmesh-system
  labels:
    {{- merge (dict) .Values.podMonitor.labels (include "ctrlmesh.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "ctrlmesh.managerSelector" . | nindent 6 }}
  podMetricsEndpoints:
    - { port: metrics, interval: {{ .Values.podMonitor.interval }} }
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: ctrlmesh-proxy
  namespace: ctrlmesh-system
  labels:
    {{- merge (dict) .Values.podMonitor.labels (include "ctrlmesh.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  # Only an injected pod has a port of this name.
  namespaceSelector: { any: true }
  selector: {}
  podMetricsEndpoints:
    - { port: ctrlmesh-probes, interval: {{ .Values.podMonitor.interval }} }
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: ctrlmesh
  namespace: ctrlmesh-system
  labels:
    {{- merge (dict) .Values.prometheusRule.labels (include "ctrlmesh.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
