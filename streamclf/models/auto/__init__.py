"""The default model: Naive Bayes, Rocchio and an SVM, stacked online."""
