# A BraTS challenge's container: see docs/container.md. Copy the model's folder to ./model first.
FROM python:3.14-slim

COPY pyproject.toml setup.py README.md LICENSE /src/
COPY nnunetv2_umcf /src/nnunetv2_umcf
COPY text_priors /src/text_priors
COPY trainers /src/trainers
RUN pip install --no-cache-dir /src

COPY model /model
# The organisers may run it as a user that has no name and no home folder.
ENV HF_HUB_OFFLINE=1 USER=brats
CMD ["umcf", "predict", "-m", "/model", "-i", "/input", "-o", "/output", "--submission", "--trust-inputs"]
