# Any other Gymnasium id, or a class in a file: `env=` fills in the id.
id: null
