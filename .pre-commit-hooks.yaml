- id: palisade
  name: a command in Palisade's sandbox
  description: Runs the command that `args` gives, with the installed palisade.
  entry: palisade run --
  language: system
  pass_filenames: false
