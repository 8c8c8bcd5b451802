trainer_library(inference
  SOURCES confusion_matrix.cpp inference.cpp predictions.cpp
  PUBLIC trainer_train)
