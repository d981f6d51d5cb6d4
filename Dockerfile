FROM python:3.11-slim AS build
ARG EXTRAS=mcp,otel,postgres
COPY . /source
RUN python -m venv /opt/replylane \
    && /opt/replylane/bin/pip install --no-cache-dir --constraint /source/constraints.txt "/source[$EXTRAS]"

FROM python:3.11-slim
COPY --from=build /opt/replylane /opt/replylane
RUN useradd --uid 10001 --home-dir /data replylane && install -d -o replylane -m 700 /data
ENV PATH=/opt/replylane/bin:$PATH PYTHONUNBUFFERED=1
USER replylane
# The config, .env and the store all live here, with a config file or without.
WORKDIR /data
VOLUME /data
ENTRYPOINT ["replylane"]
CMD ["run"]
