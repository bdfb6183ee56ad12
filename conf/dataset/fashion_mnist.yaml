# Fashion-MNIST, on its publishers' test split. From data_dir/fashion-mnist, else OpenML.
source: fashion_mnist
paper_epochs: 300
