{{- range $kind, $worker := .Values.workers }}
{{- if $worker }}
{{- $labels := include "hone.labels" (list $ (print "worker-" $kind)) }}
{{- $flags := list "--name" "$(NODE)" "--token-file" "/token/token" "--devices" (ternary "cuda:0" "cpu" (not (empty $worker.gpu))) }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $.Release.Name }}-worker-{{ $kind }}
  labels: {{- $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      {{- include "hone.pod" $ | nindent 6 }}
      nodeSelector: {{ toJson (required (print "workers." $kind " needs a nodeSelector") $worker.nodeSelector) }}
      tolerations: {{ toJson (default list $worker.tolerations) }}
      terminationGracePeriodSeconds: 60
      containers:
        - name: worker
          image: {{ include "hone.image" (list $ (ternary "hone-cuda-worker" "hone-worker" (not (empty $worker.gpu)))) }}
          args: {{ concat $flags (default list $worker.flags) | toStrings | toJson }}
          env:
            - {name: HONE_SERVER, value: "{{ $.Release.Name }}-server:7070"}
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          {{- include "hone.container" $ | nindent 10 }}
          # With limits alone, the requests are the same.
          resources:
            limits:
              cpu: {{ int (required (print "workers." $kind " needs cores") $worker.cores) | quote }}
              memory: {{ required (print "workers." $kind " needs memory") $worker.memory }}
              {{- if $worker.gpu }}
              nvidia.com/gpu: 1
              {{- end }}
          volumeMounts: [{name: token, mountPath: /token, readOnly: true}]
      volumes:
        - name: token
          secret: {secretName: {{ $.Values.tokenSecret | quote }}, defaultMode: 0440}
{{- end }}
{{- end }}
