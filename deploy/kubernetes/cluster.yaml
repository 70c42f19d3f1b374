# A Dask cluster for the Dask operator. See docs/deploy.md.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: nearfar
spec:
  scheduler:
    spec:
      automountServiceAccountToken: false
      containers:
        - name: scheduler
          image: &image nearfar:0.1.0
          args: [dask, scheduler, --no-dashboard]
          ports:
            - {name: tcp-comm, containerPort: 8786, protocol: TCP}
            - {name: http-dashboard, containerPort: 8787, protocol: TCP}
          readinessProbe:
            httpGet: {path: /health, port: http-dashboard}
          resources:
            requests: {cpu: "1", memory: 2Gi}
          securityContext: &unprivileged
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: nearfar
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}
  worker:
    replicas: 4
    spec:
      automountServiceAccountToken: false
      containers:
        - name: worker
          image: *image
          # The operator gives the name and the scheduler's address, and Dask finds the memory limit.
          args: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "1", --no-dashboard]
          resources:
            limits: {cpu: "2", memory: 8Gi}
          env:
            - name: NEARFAR_CORES
              valueFrom:
                resourceFieldRef: {resource: limits.cpu}
            - name: OMP_NUM_THREADS
              value: $(NEARFAR_CORES)
          envFrom:
            - secretRef: {name: nearfar}
          securityContext: *unprivileged
---
# Whoever reaches a Dask scheduler can run code on its workers.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: nearfar
spec:
  podSelector:
    matchLabels: {dask.org/cluster-name: nearfar}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {dask.org/cluster-name: nearfar}
        - podSelector:
            matchLabels: {app.kubernetes.io/name: nearfar}
        # The operator, which retires workers.
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: dask-operator}
