//! SQL over silverpack sources, through DataFusion.
