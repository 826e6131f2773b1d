# The image for launch.gke. From the repository's root: docker build -f launch/Dockerfile .
FROM python:3.12-slim
WORKDIR /mrcjax
COPY pyproject.toml README.md ./
COPY mrcjax mrcjax
RUN pip install --no-cache-dir '.[tpu,tfds]'
COPY configs configs
ENV PYTHONUNBUFFERED=1
