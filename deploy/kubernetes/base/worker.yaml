apiVersion: apps/v1
kind: Deployment
metadata:
  name: evalq-worker
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: evalq-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: evalq-worker}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8770"}
    spec:
      terminationGracePeriodSeconds: 660  # Longer than a call's timeout.
      containers:
        - name: evalq
          image: evalq
          args: [worker, --host, 0.0.0.0, --port, "8770"]
          ports:
            - {name: http, containerPort: 8770}
          envFrom:
            - secretRef: {name: evalq-keys}
            - secretRef: {name: evalq-replies, optional: true}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
          resources:
            # A whole core: with less, a starved worker would not look saturated.
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: settings, mountPath: /settings}
      volumes:
        - name: settings
          configMap: {name: evalq-settings}
