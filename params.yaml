# Every setting of the pipeline. docs/settings.md explains them.

seed: 0

split:               # models learn from the rest
  test: 0.05
  validation: 0.05   # early stopping and thresholds
  selection: 0.05    # the choice of the champion
  order: hashed      # or chronological
  clean: {test: 0.2, validation: 0.1, selection: 0.1}   # without attacks, false alarms need hours

training:
  folds: 5
  most_rows: 400000   # above this, the largest classes are thinned
  fold_rows: 15000    # the same for each fold of cross-validation
  leave_one_attack_out: false
  clean: {folds: 0}   # without attacks there is one recipe, so folds have nothing to choose

threshold:
  miss_cost: 2.0       # of a missed attack, where a false alarm costs 1
  ceiling: null        # on the share of normal records flagged; null is the domain's own
  false_alarms: null   # a budget to spend instead: 0.01 of normal records, or 0.1/h in incidents

gate:
  least_recall: 0.1          # the floor on the share of attacks flagged, less that of normal records
  standard_errors: 1.645     # by which a challenger must cost less than the champion
  more_missed: 0.01          # the most by which its rates may be worse than the champion's
  more_false_alarms: 0.005
  less_class_recall: 0.1
  far_better: 0.5            # at this share of the champion's cost, more_false_alarms is waived
  most_microseconds: 1000    # for one record
  approval: false            # if true, a winner waits for `roadsentry promote`

retraining:
  schedule: "0 3 * * *"   # cron, for `roadsentry up`
  drift: 0.25             # new files are learned from once they drift this far,
  growth: 0.0             # or add this share of records

compute:
  workers: null     # null is one for each core
  scheduler: null   # a Dask scheduler, such as tcp://127.0.0.1:8786

recipes:
  boosted:
    steps:
      - {name: impute, strategy: lowest}
      - {name: one_hot}
    model: {name: boosted, library: lightgbm, rounds: 400, learning_rate: 0.1}
    first_stage: true
    verdicts_only: {rounds: 40, learning_rate: 0.25, bins: 63}   # for a clean vehicle
  cascade:
    steps:
      - {name: impute}
      - {name: one_hot}
      - {name: min_max}
      - {name: pca, components: 40}
    model: {name: cascade, epochs: 300, single: false}
  dfsenet:
    steps:
      - {name: impute}
      - {name: one_hot}
      - {name: correlation, limit: 0.95}
      - {name: quantile}
      - {name: pca, components: 25}
      - {name: smote_undersample}
    model: {name: dfsenet, depth: 4, most_rows: 50000}
  forest:
    steps:
      - {name: impute}
      - {name: one_hot}
      - {name: information_gain, cut: 0.1, relative: true}
      - {name: oversample}
    model: {name: forest, trees: 10}
  fscb:
    steps:
      - {name: impute, strategy: most_frequent}
      - {name: one_hot}
      - {name: smote}
      - {name: mutual_information, keep: 15}
      - {name: min_max}
    model: {name: forest, trees: 100, rows_per_tree: 50000}
  novelty:   # for flows without attacks
    features: context
    steps:
      - {name: impute, strategy: lowest}
      - {name: one_hot}
    model: {name: novelty, most_rows: 30000}
  cnn:
    features: sequence
    model: {name: cnn, epochs: 60, learning_rate: 0.003}
  lstm:
    features: sequence
    model: {name: lstm, epochs: 60, learning_rate: 0.003}
  cnn-lstm:
    features: sequence
    model: {name: cnn-lstm, epochs: 60, learning_rate: 0.003}

# Simulated traffic, so that the first run needs no download.
samples:
  simulated-can: {domain: can, seed: 0, scale: 1.0}
  simulated-flow: {domain: flow, seed: 0, scale: 1.0}
  simulated-v2x: {domain: v2x, seed: 0, scale: 1.0}

# A data set's files are in data/raw/NAME/files. `roadsentry train` adds an entry here.
datasets:
  simulated-can:
    data: {domain: can}
    overrides:   # small budgets, so that the first run is short
      training: {most_rows: 20000, fold_rows: 2000}
      recipes:
        boosted: {model: {rounds: 60, learning_rate: 0.2, patience: 10, bins: 255}}
        cascade: {model: {epochs: 12, epoch_rows: 16384, batch_rows: 256, learning_rate: 0.005}}
        dfsenet: {model: {depth: 2, folds: 3, most_rows: 4000, trees: 6, rounds: 5}}
        fscb: {model: {trees: 30, rows_per_tree: 5000}}
  simulated-flow:
    data: {domain: flow}
    overrides:
      training: {most_rows: 20000, fold_rows: 2000}
      recipes:
        boosted: {model: {rounds: 60, learning_rate: 0.2, patience: 10, bins: 255}}
        cascade: {model: {epochs: 12, epoch_rows: 16384, batch_rows: 256, learning_rate: 0.005}}
        dfsenet: {model: {depth: 2, folds: 3, most_rows: 4000, trees: 6, rounds: 5}}
        fscb: {model: {trees: 30, rows_per_tree: 5000}}
  simulated-v2x:
    data: {domain: v2x}
    overrides:
      training: {most_rows: 20000, fold_rows: 2000}
      recipes:
        boosted: {model: {rounds: 60, learning_rate: 0.2, patience: 10, bins: 255}}
        cascade: {model: {epochs: 12, epoch_rows: 16384, batch_rows: 256, learning_rate: 0.005}}
        dfsenet: {model: {depth: 2, folds: 3, most_rows: 4000, trees: 6, rounds: 5}}
        fscb: {model: {trees: 30, rows_per_tree: 5000}}
        cnn: {model: {epochs: 6, epoch_rows: 8192, batch_rows: 128, learning_rate: 0.01}}
        lstm: {model: {epochs: 6, epoch_rows: 8192, batch_rows: 128, learning_rate: 0.01}}
        cnn-lstm: {model: {epochs: 6, epoch_rows: 8192, batch_rows: 128, learning_rate: 0.01}}
