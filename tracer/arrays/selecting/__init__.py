"""Operations that pick or rearrange elements: views, subscripts and assignments."""
