# Each stage runs one Prefect flow. The order of the steps inside it is in flows/.
stages:
  simulate:
    foreach: ${samples}
    do:
      cmd: python -m flows simulate ${key}
      params:
        - samples.${key}
      outs:
        - data/raw/${key}

  prepare:
    foreach: ${datasets}
    do:
      cmd: python -m flows prepare ${key}
      deps:
        - data/raw/${key}
        - expectations
        - flows/prepare.py
        - tasks/data.py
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
            title: ROC on the test part of ${key}

  publish:
    cmd: python -m flows publish
    deps:
      - models
      - flows/publish.py
      - tasks/publishing.py
    params:
      - gate
    outs:
      - reports/index.html:
          cache: false
          persist: true
