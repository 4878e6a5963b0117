# docker compose -f saved_models/compose.yaml up cpu      (or: up gpu)
name: semdraft

x-server: &server
  # The server has no authentication, so only this machine can reach it unless BIND_ADDRESS is set.
  ports:
    - "${BIND_ADDRESS:-127.0.0.1}:8500:8500" # gRPC
    - "${BIND_ADDRESS:-127.0.0.1}:8501:8501" # REST
  volumes:
    - .:/models:ro

services:
  cpu:
    <<: *server
    image: tensorflow/serving:2.20.0
    command:
      - --model_config_file=/models/models.config
      - --enable_batching
      - --batching_parameters_file=/models/batching.config
      - --tensorflow_intra_op_parallelism=1
      - --tensorflow_session_config_file=/models/cpu-session.config

  # For an export made with --xla. With cpu-session.config, two concurrent requests would hang.
  cpu-xla:
    <<: *server
    image: tensorflow/serving:2.20.0
    profiles: [cpu-xla]
    command:
      - --model_config_file=/models/models.config
      - --enable_batching
      - --batching_parameters_file=/models/batching.config
      - --tensorflow_intra_op_parallelism=1
      - --xla_cpu_compilation_enabled

  gpu:
    <<: *server
    image: tensorflow/serving:2.20.0-gpu
    profiles: [gpu]
    command:
      - --model_config_file=/models/models.config
      - --enable_batching
      - --batching_parameters_file=/models/batching.config
      # - --xla_gpu_compilation_enabled     # for an export made with --xla
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: 1, capabilities: [gpu] }
