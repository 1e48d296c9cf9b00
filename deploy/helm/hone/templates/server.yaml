{{- $labels := include "hone.labels" (list . "server") }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-server
  labels: {{- $labels | nindent 4 }}
spec:
  type: {{ .Values.server.serviceType }}
  selector: {{- $labels | nindent 4 }}
  ports: [{name: grpc, port: 7070}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}-server
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: 1
  serviceName: {{ .Release.Name }}-server
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      {{- include "hone.pod" . | nindent 6 }}
      containers:
        - name: server
          image: {{ include "hone.image" (list . "hone-server") }}
          args: {{ concat (list "serve" "--listen" "0.0.0.0:7070") .Values.server.flags | toStrings | toJson }}
          {{- include "hone.container" . | nindent 10 }}
          ports: [{name: grpc, containerPort: 7070}]
          # gRPC's own probe has no TLS and no token.
          readinessProbe:
            exec: {command: [sh, -c, "test -S /data/server.sock && hone jobs --limit 1"]}
            timeoutSeconds: 10
          resources: {{ toJson .Values.server.resources }}
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.server.storageClass }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.server.storage }}}
