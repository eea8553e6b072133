# Each stage but the first runs one Prefect flow. The order of the steps inside it is in flows/.
stages:
  # The others depend on what this writes: hashes of their code, and the libraries' versions.
  fingerprint:
    cmd: python -m roadsentry fingerprint
    always_changed: true
    outs:
      - .cache/fingerprints:
          cache: false
          persist: true

  simulate:
    foreach: ${samples}
    do:
      cmd: python -m flows simulate ${key}
      deps:
        - .cache/fingerprints/simulate.json
      params:
        - samples.${key}
      outs:
        - data/raw/${key}:
            persist: true   # files that a retraining took in stay

  prepare:
    foreach: ${datasets}
    do:
      cmd: python -m flows prepare ${key}
      deps:
        - data/raw/${key}
        - expectations
        - flows/prepare.py
        - tasks/data.py
        - .cache/fingerprints/prepare.json
      params:
        - seed
        - split
        - datasets.${key}.data
      outs:
        - data/processed/${key}

  train:
    foreach: ${datasets}
    do:
      cmd: python -m flows train ${key}
      deps:
        - data/processed/${key}
        - flows/train.py
        - tasks/training.py
        - .cache/fingerprints/train-${key}.json
      params:
        - seed
        - training
        - threshold
        - recipes
        - datasets.${key}
      outs:
        - models/${key}
      metrics:
        - metrics/${key}/scores.json:
            cache: false
      plots:
        - metrics/${key}/curves:
            cache: false
            x: false_alarm_rate
            y: recall
            title: ROC on the validation part of ${key}

  publish:
    cmd: python -m flows publish
    deps:
      - models
      - flows/publish.py
      - tasks/publishing.py
      - .cache/fingerprints/publish.json
    params:
      - gate
    outs:
      - reports/index.html:
          cache: false
          persist: true
