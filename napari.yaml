name: tomosplit
display_name: tomosplit
contributions:
  commands:
    - id: tomosplit.workbench
      title: Workbench
      python_name: tomosplit.gui.workbench.workbench:Workbench
    - id: tomosplit.inspect
      title: Inspect
      python_name: tomosplit.gui.inspect.inspect:Inspect
    - id: tomosplit.read
      title: Open a scan or a result
      python_name: tomosplit.gui.plugin:get_reader
    - id: tomosplit.write
      title: Save a result
      python_name: tomosplit.gui.plugin:write
    - id: tomosplit.spectral_sample
      title: Spectral specimen
      python_name: tomosplit.gui.plugin:spectral_sample
    - id: tomosplit.rods_sample
      title: Spectral rods
      python_name: tomosplit.gui.plugin:rods_sample
    - id: tomosplit.grating_sample
      title: Grating scan
      python_name: tomosplit.gui.plugin:grating_sample
  widgets:
    - command: tomosplit.workbench
      display_name: Workbench
    - command: tomosplit.inspect
      display_name: Inspect
  readers:
    - command: tomosplit.read
      accepts_directories: true
      filename_patterns: [
        "*.h5", "*.hdf5", "*.hdf", "*.nxs", "*.nx", "*.mat", "*.tif", "*.tiff", "*.npy", "*.npz", "*.zarr", "*.hxt",
        "*.xtekct", "*.log", "*.fits", "*.fit", "*.fts", "*.dcm", "*.ima", "*.nii", "*.nii.gz",
      ]
  writers:
    # napari gives a save to the writer with the longest matching ending, so this one claims none of napari's own.
    - command: tomosplit.write
      display_name: result
      layer_types: ["image+", "shapes*", "labels*"]
      filename_extensions: [".h5", ".tomosplit.zarr", ".tomosplit.ome.tif"]
  sample_data:
    - command: tomosplit.spectral_sample
      key: spectral
      display_name: Stained specimen (spectral, cone beam)
    - command: tomosplit.rods_sample
      key: rods
      display_name: Rods (spectral, fan beam)
    - command: tomosplit.grating_sample
      key: grating
      display_name: Meat in a water bath (grating)
