{{/* Short enough for a stateful set's name, which may have 52 characters, to add its role. */}}
{{- define "gridtide.name" -}}
{{- contains "gridtide" .Release.Name | ternary .Release.Name (printf "%s-gridtide" .Release.Name) | trunc 40 | trimSuffix "-" -}}
{{- end }}

{{/* A node's DNS name is its pod's name under this. */}}
{{- define "gridtide.domain" -}}
{{ include "gridtide.name" . }}-nodes.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "gridtide.coordinators" -}}
{{- range $number := until (int .Values.coordinator.replicas) -}}
{{ if $number }},{{ end }}{{ include "gridtide.name" $ }}-coordinator-{{ $number }}.{{ include "gridtide.domain" $ }}:7420
{{- end -}}
{{- end }}

{{/* The components that have a stateful set, with a space between them. `--reuse-values` may leave nonVoting out. */}}
{{- define "gridtide.components" -}}
coordinator ingest worker{{ if (.Values.nonVoting).replicas }} non-voting{{ end }}
{{- end }}

{{- define "gridtide.selector" -}}
app.kubernetes.io/name: gridtide
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "gridtide.labels" -}}
{{ include "gridtide.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* What the pods of the nodes and of the init job share. */}}
{{- define "gridtide.pod" -}}
automountServiceAccountToken: false
# A service named gridtide would set variables such as GRIDTIDE_PORT, which could be taken for flags.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
  {{- with .Values.podSecurityContext }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "gridtide.container" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}

{{- define "gridtide.credentialsVariable" -}}
{{- if eq (empty .Values.credentials.secret) (not .Values.credentials.insecure) -}}
{{- fail "set either credentials.secret, to a Secret made from a node's folder, or credentials.insecure=true" -}}
{{- else if .Values.credentials.secret -}}
- name: GRIDTIDE_CREDENTIALS
  value: /credentials
{{- else -}}
- name: GRIDTIDE_INSECURE
  value: "true"
{{- end -}}
{{- end }}

{{/* With no subPath, so that a changed tokens.json reaches running nodes. */}}
{{- define "gridtide.credentialsMount" -}}
- name: credentials
  mountPath: /credentials
  readOnly: true
{{- end }}

{{/* The files are root's, so nodes read them through fsGroup: 288 is 0440. */}}
{{- define "gridtide.credentialsVolume" -}}
- name: credentials
  secret:
    secretName: {{ .Values.credentials.secret | quote }}
    defaultMode: 288
{{- end }}
