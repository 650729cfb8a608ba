"""
Classify with a deep belief net
===============================

Pretrain without labels, unroll into a feed-forward network, and fine-tune by backpropagation.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.metrics import ConfusionMatrixDisplay
from sklearn.model_selection import train_test_split

from skdbn import DBNClassifier

X, y = load_digits(return_X_y=True)
train, test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
classifier = DBNClassifier(random_state=0).fit(train, y_train)
print(f"Test accuracy: {classifier.score(test, y_test):.3f}")
ConfusionMatrixDisplay.from_estimator(classifier, test, y_test)
plt.show()
