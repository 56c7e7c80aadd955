# A user's project, with Meson. -Dprefer_static=true takes the static library.
project('answer', 'c', meson_version: '>= 0.63')

executable('answer', 'answer.c', dependencies: dependency('jitmem'))
