# verl's GRPO on two nodes of eight GPUs, under KubeRay. Each pod runs verl-check before it joins.
#
# Put in the line that //images:NAME.push prints, and a claim that holds your data and model.
# This has never run on Kubernetes. verlforge's docs/clusters.md says which parts are tested.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: verl-grpo
spec:
  entrypoint: >-
    python -m verl.trainer.main_ppo
    algorithm.adv_estimator=grpo
    data.train_files=/job/train.parquet
    data.val_files=/job/test.parquet
    actor_rollout_ref.model.path=/job/model
    actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu=4
    actor_rollout_ref.rollout.name=vllm
    actor_rollout_ref.rollout.n=4
    actor_rollout_ref.rollout.log_prob_micro_batch_size_per_gpu=4
    trainer.default_local_dir=/job/checkpoints
    trainer.logger=console
    trainer.n_gpus_per_node=8
    trainer.nnodes=2
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    # From 2.61, Ray does not start without a token, which KubeRay makes. The image's Ray may be
    # newer than rayVersion, which tells KubeRay what features to count on.
    rayVersion: "2.52.0"
    authOptions: {mode: token}
    headGroupSpec:
      rayStartParams: {}
      template: &pod
        spec:
          initContainers:
            - name: verl-check
              image: &image REGISTRY/REPOSITORY@sha256:DIGEST
              command: [verl-check]
              resources: &resources
                limits: {cpu: "64", memory: 512Gi, nvidia.com/gpu: 8}  # For AMD, amd.com/gpu.
              volumeMounts: &mounts
                - {name: job, mountPath: /job}
                - {name: shm, mountPath: /dev/shm}
          containers:
            - name: ray
              image: *image
              resources: *resources
              volumeMounts: *mounts
          volumes:
            - name: job
              persistentVolumeClaim: {claimName: verl-job}
            - name: shm
              emptyDir: {medium: Memory}
    workerGroupSpecs:
      - groupName: workers
        replicas: 1
        minReplicas: 1
        maxReplicas: 1
        rayStartParams: {}
        template: *pod
