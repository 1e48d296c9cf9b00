{{/* The image for a list of the root and the image's own name. */}}
{{- define "hone.image" -}}
{{- $root := first . -}}
{{ printf "%s%s:%s" $root.Values.images.prefix (last .) (default $root.Chart.AppVersion $root.Values.images.tag | toString) | quote }}
{{- end }}

{{/* For a list of the root and the component's name. */}}
{{- define "hone.labels" -}}
app.kubernetes.io/name: hone
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . | quote }}
{{- end }}

{{- define "hone.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
imagePullSecrets: {{ toJson .Values.images.pullSecrets }}
securityContext:
  runAsNonRoot: true
  runAsUser: 7070
  fsGroup: 7070
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "hone.container" -}}
securityContext:
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
{{- end }}
