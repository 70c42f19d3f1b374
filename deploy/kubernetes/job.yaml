# Runs the study in the ConfigMap `nearfar-study` on the cluster of cluster.yaml.
apiVersion: batch/v1
kind: Job
metadata:
  generateName: nearfar-
spec:
  backoffLimit: 3  # a repeat goes on from the finished blocks
  template:
    metadata:
      labels: {app.kubernetes.io/name: nearfar}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
        - name: driver
          image: nearfar:0.1.0
          args: [nearfar, run, /study/study.toml, --scheduler, "tcp://nearfar-scheduler:8786"]
          resources:
            requests: {cpu: "1", memory: 4Gi}
          envFrom:
            - secretRef: {name: nearfar}
          volumeMounts:
            - {name: study, mountPath: /study, readOnly: true}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: study
          configMap: {name: nearfar-study}
