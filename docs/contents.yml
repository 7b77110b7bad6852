root: index
subtrees:
  - caption: Start
    entries:
      - file: tutorial
        title: Tutorial
  - caption: How to
    entries:
      - file: how-to/interaction
      - file: how-to/from-a-paper
      - file: how-to/fit-data
      - file: how-to/thresholds
      - file: how-to/noise-delay-movie
      - file: how-to/bifurcation
      - file: how-to/synthesise
      - file: how-to/loss
  - caption: Writing models
    entries:
      - file: specs
      - file: filters
      - file: pairwise
      - file: noise
      - file: models
      - file: colour
      - file: sparse-coding
  - caption: Running models
    entries:
      - file: commands
      - file: python
      - file: scenes
      - file: movies
      - file: simulation
      - file: calculus
        title: Calculus
      - file: bifurcations
      - file: synthesis
        title: Synthesis
      - file: pytorch
  - caption: Measuring models
    entries:
      - file: comparison
      - file: redundancy
      - file: information
      - file: transmission
      - file: thresholds
      - file: physiology
        title: Physiology
      - file: quality
      - file: scoreboard
      - file: sweeps
      - file: replication
  - caption: Setting parameters
    entries:
      - file: calibration
      - file: data-fitting
      - file: fitting
        title: Fitting by gradient
  - caption: How it works
    entries:
      - file: solvers
        title: Solvers
      - file: estimators
        title: Estimators
      - file: kernels
      - file: large-images
      - file: backends
      - file: architecture
      - file: performance
  - caption: API reference
    entries:
      - file: api/models
      - file: api/returned
      - file: api/stimuli
      - file: api/lab
      - file: api/information
      - file: api/analysis
      - file: api/synthesis
      - file: api/learning
      - file: api/plots
      - file: api/experiments
      - file: api/backends
