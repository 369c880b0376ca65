# For KubeRay: kubectl apply -f rayjob.yaml. Put in images that your cluster can pull.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: randori-runs
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 100Gi}
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: randori
spec:
  # A retry starts a new cluster on the same volume, and so resumes the run.
  entrypoint: >-
    sh -c 'if [ -f /data/go9/config.yaml ]; then exec randori resume /data/go9;
    else exec randori train env=go9 run_dir=/data/go9 workers=64 stop.minutes=120; fi'
  backoffLimit: 3
  # The head remains for four hours after the job, for `randori fetch`. The volume outlives it.
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 14400
  runtimeEnvYAML: |
    env_vars: {RAY_JOB_STOP_WAIT_TIME_S: "120"}
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams: {num-cpus: "4"}
      template:
        spec:
          securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
          containers:
            - name: head
              image: registry.example.com/randori:cuda
              resources:
                limits: {cpu: "8", memory: 24Gi, nvidia.com/gpu: "1"}
              volumeMounts:
                - {name: runs, mountPath: /data}
          volumes:
            - name: runs
              persistentVolumeClaim: {claimName: randori-runs}
    workerGroupSpecs:
      - groupName: spot
        replicas: 0
        minReplicas: 0
        maxReplicas: 16
        rayStartParams: {}
        labels: {ray.io/market-type: spot}
        template:
          spec:
            securityContext: {runAsNonRoot: true, runAsUser: 1000}
            containers:
              - name: worker
                image: registry.example.com/randori:cpu
                resources:
                  limits: {cpu: "8", memory: 8Gi}
