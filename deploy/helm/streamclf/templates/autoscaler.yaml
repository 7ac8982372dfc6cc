{{- define "streamclf.scaleTarget" -}}
scaleTargetRef:
  apiVersion: apps/v1
  kind: {{ include "streamclf.kind" . }}
  name: {{ include "streamclf.fullname" . }}
{{- end }}

{{/* Each change rebalances the group, and a new worker first loads the model, so changes are spaced out. */}}
{{- define "streamclf.scalePace" -}}
behavior:
  scaleUp:
    stabilizationWindowSeconds: 120
    policies:
      - {type: Percent, value: 100, periodSeconds: 300}
  scaleDown:
    stabilizationWindowSeconds: 900
    policies:
      - {type: Pods, value: 1, periodSeconds: 300}
{{- end }}

{{- with .Values.autoscaling }}
{{- if eq .metric "cpu" }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "streamclf.metadata" $ | nindent 2 }}
spec:
  {{- include "streamclf.scaleTarget" $ | nindent 2 }}
  {{- include "streamclf.scalePace" $ | nindent 2 }}
  minReplicas: {{ .minReplicas }}
  maxReplicas: {{ .maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: {{ .cpuUtilization }}
{{- else if eq .metric "lag" }}
{{- if not $.Values.serviceMonitor.enabled }}
{{- fail "autoscaling on lag needs serviceMonitor.enabled, or Prometheus has no lag to give KEDA" }}
{{- end }}
{{- /* Input only: a rebalance makes lag in the join log, and scaling on that would make another. */}}
{{- $fleet := include "streamclf.fleet" $ }}
{{- $join := dig "topics" "join" "" $.Values.settings | default (printf "%s.join" $fleet) }}
{{- $feedback := dig "topics" "feedback" "" $.Values.settings | default (printf "%s.feedback" $fleet) }}
{{- $matchers := include "streamclf.matchers" $ }}
{{- $lag := printf `sum(max by (topic, partition) (streamclf_consumer_lag{%s, topic!="%s", topic!="%s"}))` $matchers $join $feedback }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "streamclf.metadata" $ | nindent 2 }}
spec:
  {{- include "streamclf.scaleTarget" $ | nindent 2 }}
  minReplicaCount: {{ .minReplicas }}
  maxReplicaCount: {{ .maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      {{- include "streamclf.scalePace" $ | nindent 6 }}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ required "autoscaling on lag needs autoscaling.prometheusUrl" .prometheusUrl | quote }}
        # While a pod cannot be scraped, part of the lag is unknown. The rest may add workers, but removes none.
        query: >-
          {{ $lag }} unless on () up{ {{- $matchers }}} == 0
          or {{ $lag }} > {{ int64 .lagPerWorker }} * count(up{ {{- $matchers }}})
        # An empty answer is then an error, which keeps the replicas as they are. By default it counts as 0.
        ignoreNullValues: "false"
        threshold: {{ int64 .lagPerWorker | quote }}
        {{- with .authModes }}
        authModes: {{ quote . }}
        {{- end }}
      {{- with .authenticationRef }}
      authenticationRef:
        name: {{ quote . }}
      {{- end }}
{{- end }}
{{- end }}
