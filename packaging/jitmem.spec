# "rpmbuild --without llvm" leaves out the LLVM companion.
%bcond_without llvm

Name:           jitmem
Version:        0.3.0
Release:        1%{?dist}
Summary:        Memory for JIT compilers
License:        MIT
Source0:        %{name}-%{version}.tar.gz

BuildRequires:  gcc
BuildRequires:  gcc-c++
BuildRequires:  make
BuildRequires:  pkgconfig
%if %{with llvm}
BuildRequires:  llvm-devel >= 19
%endif

%description
jitmem gives a JIT compiler memory that has a name in profilers, is never
writable and executable at once, and is safe across fork. This package has the
command that reports what a machine allows a JIT, and that runs object files.

%package libs
Summary:        Shared library of jitmem

%description libs
The library that gives a JIT compiler its memory. It needs only the C library.

%package devel
Summary:        Development files of jitmem
Requires:       %{name}-libs%{?_isa} = %{version}-%{release}

%description devel
The headers and the manual of libjitmem.

%if %{with llvm}
%package llvm
Summary:        LLVM companion of jitmem
Requires:       %{name}-libs%{?_isa} = %{version}-%{release}

%description llvm
The library and the command that compile and load LLVM IR.

%package llvm-devel
Summary:        Development files of jitmem's LLVM companion
Requires:       %{name}-devel%{?_isa} = %{version}-%{release}
Requires:       %{name}-llvm%{?_isa} = %{version}-%{release}
Requires:       llvm-devel%{?_isa} >= 19

%description llvm-devel
The header and the manual of libjitmem-llvm.
%endif

%prep
%autosetup

%build
# Unless libtool knows that the loader searches this directory, it writes it into the binaries.
%configure --disable-static %{?with_llvm:--with-llvm} LT_SYS_LIBRARY_PATH=%{_libdir}:
%make_build

%install
%make_install
rm -f %{buildroot}%{_libdir}/*.la
# The devel package takes the guides from the sources.
rm -r %{buildroot}%{_datadir}/doc/%{name}

%check
%make_build check

%files
%license COPYING
%{_bindir}/jitmem
%{_datadir}/gdb/
%{_datadir}/jitmem/
%{_mandir}/man1/*.1*
%if %{with llvm}
%exclude %{_mandir}/man1/jitmem-llvm*.1*
%endif

%files libs
%license COPYING
%{_libdir}/libjitmem.so.1*

%files devel
%doc NEWS README.md docs
%{_includedir}/jitmem.h
%{_includedir}/jitmem/
%{_libdir}/cmake/jitmem/
%{_libdir}/libjitmem.so
%{_libdir}/pkgconfig/jitmem.pc
%{_mandir}/man3/*.3*
%{_mandir}/man7/*.7*
%if %{with llvm}
%exclude %{_includedir}/jitmem/llvm.h
%exclude %{_mandir}/man3/jitmem_llvm_*.3*

%files llvm
%{_bindir}/jitmem-llvm
%{_libdir}/libjitmem-llvm.so.1*
%{_mandir}/man1/jitmem-llvm*.1*

%files llvm-devel
%{_includedir}/jitmem/llvm.h
%{_libdir}/libjitmem-llvm.so
%{_libdir}/pkgconfig/jitmem-llvm.pc
%{_mandir}/man3/jitmem_llvm_*.3*
%endif

%changelog
* Sat Jan 02 2027 The jitmem authors - 0.3.0-1
- New upstream release, with new sonames.

* Sun Dec 27 2026 The jitmem authors - 0.2.0-1
- New upstream release.

* Fri Dec 25 2026 The jitmem authors - 0.1.0-1
- Initial release.
