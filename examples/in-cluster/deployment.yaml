# Set --repo and --file.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: poolwright
  namespace: poolwright
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: poolwright}
  template:
    metadata:
      labels: {app.kubernetes.io/name: poolwright}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
        # The emptyDir holds only a clone.
        cluster-autoscaler.kubernetes.io/safe-to-evict: "true"
    spec:
      serviceAccountName: poolwright
      nodeSelector: {kubernetes.io/os: linux}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: poolwright}
      containers:
        - name: poolwright
          image: ghcr.io/poolwright/poolwright:0.2.0
          args:
            - watch
            - --repo=https://git.example.com/platform/clusters.git
            - --branch=main
            - --file=cluster.yaml
            - --token-file=/etc/poolwright/git/token
            - --listen=0.0.0.0:9464
            - --log-format=json
          env:
            # By these it knows its own node, and evicts itself last.
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          ports:
            - {name: http, containerPort: 9464}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 10
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: clone, mountPath: /tmp}
            - {name: git, mountPath: /etc/poolwright/git, readOnly: true}
      volumes:
        - name: clone
          emptyDir: {}
        - name: git
          secret: {secretName: poolwright-git, defaultMode: 288} # 0440
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: poolwright
  namespace: poolwright
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: poolwright}
